"""The table of a single-SNP screen."""

from gxg_cli.data.schemas.base import INTEGER, P_VALUE, REAL, TEXT, VARIANT_LABEL_COLUMNS, TableSchema

SCREEN_SCHEMA = TableSchema("screen", VARIANT_LABEL_COLUMNS).with_columns(
    OBS_CT=INTEGER,
    BETA_LATENT=REAL,
    D_LATENT=REAL,
    STAT=REAL,
    P=P_VALUE,
    NEG_LOG10_P=REAL,
    BETA_MARGINAL=REAL,
    SE_MARGINAL=REAL,
    P_MARGINAL=P_VALUE,
    ERRCODE=TEXT,
)
