"""The tables of an analysis of gene pairs."""

from gxg_cli.data.schemas.base import INTEGER, P_VALUE, REAL, TEXT, TableSchema

_GENE_COLUMNS = {"GENE1": TEXT, "GENE2": TEXT, "SNP_CT1": INTEGER, "SNP_CT2": INTEGER, "PATHWAY_CT": INTEGER}
_TEST_COLUMNS = {
    "P": P_VALUE,
    "P_ADJ": P_VALUE,
    "CALL": TEXT,
    "TOP_ID1": TEXT,
    "TOP_ID2": TEXT,
    "TOP_P": P_VALUE,
    "P_CHECKED": P_VALUE,
    "CLUMP": INTEGER,
    "P_VARCOMP": P_VALUE,
    "P_SNP_PAIR": P_VALUE,
    "P_SCORE": P_VALUE,
}

TERM_SCHEMA = TableSchema("pathgxg", {}).with_columns(
    TERM=TEXT,
    **_GENE_COLUMNS,
    VAR_EXPLAINED=REAL,
    W_SIZE=REAL,
    W_PATH=REAL,
    W_EFFECT=REAL,
    SELECTED=INTEGER,
    BETA=REAL,
    **_TEST_COLUMNS,
)
GENE_PAIR_SCHEMA = TableSchema("gene_pairs", {}).with_columns(**_GENE_COLUMNS, **_TEST_COLUMNS)
TUNING_SCHEMA = TableSchema("tuning", {}).with_columns(
    RATIO=REAL,
    STEP=INTEGER,
    LAMBDA1=REAL,
    LAMBDA2=REAL,
    GENE_CT=INTEGER,
    PAIR_CT=INTEGER,
    DF=INTEGER,
    DEVIANCE=REAL,
    BIC=REAL,
    CHOSEN=INTEGER,
)
