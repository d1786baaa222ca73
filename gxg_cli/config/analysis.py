"""The parameters that all analyses share, and that change their results."""

from dataclasses import dataclass
from enum import StrEnum

from gxg_cli.config.base import Config, declare_choice, declare_number, declare_prefix
from gxg_cli.errors import ConfigurationError


class BackgroundMode(StrEnum):
    """When the mixed model is fitted."""

    AUTO = "auto"
    POLYGENIC = "polygenic"
    NONE = "none"


@dataclass(frozen=True, kw_only=True)
class AnalysisConfig(Config):
    """The base class of the configuration of each analysis. `gxg_cli.AnalysisOptions` documents it."""

    background: BackgroundMode = declare_choice(BackgroundMode.AUTO, BackgroundMode)
    grm: str | None = declare_prefix()
    alpha: float = declare_number(0.05, 0, 1, exclude=(0, 1))

    def validate_fields(self) -> None:
        """Reject a relationship matrix that would not be used."""
        super().validate_fields()
        if self.grm is not None and self.background == BackgroundMode.NONE:
            raise ConfigurationError(
                "`grm` is for the polygenic model, which `background=none` turns off. Drop one."
            )
