"""The registry of single-SNP screens, and their parameters."""

from dataclasses import dataclass
from typing import NamedTuple

from gxg_cli.config.analysis import AnalysisConfig
from gxg_cli.config.base import declare_choice, declare_text
from gxg_cli.errors import ConfigurationError


class ScreenEntry(NamedTuple):
    """A `VariantScreen`, named by its import path so that `--help` imports no numerical library."""

    class_path: str
    description: str


SCREENS = {
    "latent": ScreenEntry("gxg_cli.screens.latent:LatentScreen", "interaction with an unobserved partner"),
    "paper": ScreenEntry("gxg_cli.screens.latent:PaperScreen", "the same, uncalibrated as in the paper"),
    "marginal": ScreenEntry("gxg_cli.screens.marginal:MarginalScreen", "additive effect"),
    "variance": ScreenEntry("gxg_cli.screens.variance:VarianceScreen", "effect on the trait's variance"),
    "interaction": ScreenEntry("gxg_cli.screens.interaction:InteractionScreen", "SNP times a covariate"),
}


@dataclass(frozen=True, kw_only=True)
class ScreenConfig(AnalysisConfig):
    """The parameters of `gxg_cli.screen_variants`, which documents them."""

    test: str = declare_choice("latent", SCREENS)
    interact: str | None = declare_text()

    def validate_fields(self) -> None:
        """Require `interact` for the interaction screen, and reject it for the others."""
        super().validate_fields()
        if self.test == "interaction" and self.interact is None:
            raise ConfigurationError("`test=interaction` needs `interact`, the name of a covariate.")
        if self.test != "interaction" and self.interact is not None:
            raise ConfigurationError("`interact` applies only with `test=interaction`.")
