"""The tables of a search for SNP pairs."""

from gxg_cli.data.schemas.base import INTEGER, P_VALUE, REAL, TEXT, VARIANT_LABEL_COLUMNS, TableSchema


def get_side_column(name: str, side: int) -> str:
    """Return the name that a variant label has for SNP `side` (1 or 2) of a pair."""
    return f"{name}_{side}" if name[-1].isdigit() else f"{name}{side}"


PAIR_LABEL_COLUMNS = {
    get_side_column(name, side): column_type
    for side in (1, 2)
    for name, column_type in VARIANT_LABEL_COLUMNS.items()
}
PAIR_SCHEMA = TableSchema("pairs", PAIR_LABEL_COLUMNS).with_columns(
    OBS_CT=INTEGER,
    JOINT_CT=INTEGER,
    R2=REAL,
    BETA_INT=REAL,
    SE=REAL,
    T_STAT=REAL,
    DF=INTEGER,
    P=P_VALUE,
    NEG_LOG10_P=REAL,
    P_ADJ=P_VALUE,
    P_CHECKED=P_VALUE,
    CLUMP=INTEGER,
    CALL=TEXT,
    ERRCODE=TEXT,
)
PAIR_SCHEMA_WITH_GENES = PAIR_SCHEMA.with_columns(GENE1=TEXT, GENE2=TEXT)
CELL_SCHEMA = TableSchema("cells", PAIR_LABEL_COLUMNS).with_columns(
    CLUMP=INTEGER,
    CALL=TEXT,
    P=P_VALUE,
    P_RANK_NORMAL=P_VALUE,
    A1_CT1=INTEGER,
    A1_CT2=INTEGER,
    OBS_CT=INTEGER,
    MEAN=REAL,
    SE=REAL,
)
FINDING_SCHEMA = TableSchema(
    "findings", {"TRAIT": TEXT, "CALL": TEXT, "CLUMP": INTEGER, "PAIR_CT": INTEGER}
).with_columns(
    **PAIR_LABEL_COLUMNS,
    OBS_CT=INTEGER,
    JOINT_CT=INTEGER,
    R2=REAL,
    BETA_INT=REAL,
    SE=REAL,
    T_STAT=REAL,
    P=P_VALUE,
    P_ADJ=P_VALUE,
    P_CHECKED=P_VALUE,
    START1=INTEGER,
    END1=INTEGER,
    NEAREST_GENES1=TEXT,
    START2=INTEGER,
    END2=INTEGER,
    NEAREST_GENES2=TEXT,
    BETA1=REAL,
    SE1=REAL,
    P1=P_VALUE,
    BETA2=REAL,
    SE2=REAL,
    P2=P_VALUE,
    VAR_FRACTION=REAL,
    P_RANK_NORMAL=P_VALUE,
    P_ADJ_STUDY=P_VALUE,
    Q_STUDY=P_VALUE,
)
