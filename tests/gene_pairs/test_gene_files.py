import gzip
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.errors import GxgError
from gxg_cli.gene_pairs.candidates import find_candidates, select_genotyped_genes, select_pathways
from gxg_cli.io.gene_maps import read_gene_map
from gxg_cli.io.gene_pair_lists import read_gene_pairs
from gxg_cli.io.gmt import read_gene_list, read_gmt


def make_variants(chromosomes, positions):
    codes = np.array([sorted(set(chromosomes)).index(name) for name in chromosomes])
    codes[np.array(positions) <= 0] = -1
    calls = np.zeros((len(codes), 2))
    variants = build_cohort_from_arrays(
        calls, np.zeros(2), chromosome=codes, position=np.array(positions)
    ).variants
    return replace(variants, labels=variants.labels.with_columns(CHROM=pl.Series(chromosomes)))


VARIANTS = make_variants(["1"] * 5 + ["X", "2", "1"], [2000, 999, 1000, 2001, 50_000, 700, 1500, -9])
EXPECTED = {"C9orf72": [0, 2], "XIST": [5]}
GTF_ATTRIBUTES = 'gene_id "ENSG01.5"; gene_name "C9orf72";', 'gene_id "ENSG02"; gene_name "XIST";'
MAPS = {
    "glist": "1 1000 2000 C9orf72\nX 500 900 XIST\n",
    "numbered.txt": "chr01\t1e3\t2000.0\tC9orf72\n\n23.0\t500\t900\tXIST\n",
    "browser.txt": "1\t1,000\t2 000\tC9orf72\nX\t500\t900\tXIST\n",
    "two_lines.txt": "1 1000 1100 C9orf72\nchrX 500 900 XIST\n1 1900 2000 C9orf72\n",
    "gene.loc": "203228\t1\t1000\t2000\t-\tC9orf72\n7503\tX\t500\t900\t+\tXIST\n",
    "short.gene.loc": "C9orf72 1 1000 2000\nXIST X 500 900\n",
    "genes.bed": "track name=genes\nchr1\t999\t2000\tC9orf72\nchrX\t499\t900\tXIST\n",
    "six_columns.txt": "chr1\t999\t2000\tC9orf72\t0\t-\nchrX\t499\t900\tXIST\t0\t+\n",
    "header.tsv": "My genes\nGENE\tCHR\tSTART\tEND\tENTREZ\n"
    "C9orf72\t1\t1000\t2000\t203228\nXIST\tX\t500\t900\tNA\n",
    "biomart.csv": "Gene stable ID,Gene start (bp),Gene end (bp),Chromosome/scaffold name,Gene name\n"
    'ENSG01,1000,2000,1,"C9orf72"\nENSG02,500,900,X,XIST\n',
    "genes.gtf": f"#!genome-build x\nchr1\ta\texon\t1\t9000\t.\t+\t.\t{GTF_ATTRIBUTES[0]}\n"
    f"chr1\ta\tgene\t1000\t2000\t.\t+\t.\t{GTF_ATTRIBUTES[0]}\nchrX\ta\tgene\t500\t900\t.\t+\t.\t{GTF_ATTRIBUTES[1]}\n",
    "exons.gtf": f"1\ta\texon\t1000\t1001\t.\t+\t.\t{GTF_ATTRIBUTES[0]}\n"
    f"1\ta\texon\t1990\t2000\t.\t+\t.\t{GTF_ATTRIBUTES[0]}\n"
    f"X\ta\texon\t500\t900\t.\t+\t.\t{GTF_ATTRIBUTES[1]}\n",
    "genes.gff3": "##gff-version 3\n1\ta\tmRNA\t1\t9000\t.\t+\t.\tID=t;Parent=gene:ENSG01\n"
    "1\ta\tgene\t1000\t2000\t.\t+\t.\tID=gene:ENSG01;Name=C9orf72\n"
    "X\ta\tlincRNA_gene\t500\t900\t.\t+\t.\tID=gene:ENSG02;Name=XIST\n##FASTA\n>1\nACGT\n",
    "ncbi.gff": "NC_1.1\ta\tregion\t1\t9000\t.\t+\t.\tID=r;chromosome=1;genome=chromosome\n"
    "NC_1.1\ta\tgene\t1000\t2000\t.\t+\t.\tID=gene-C9orf72;Dbxref=GeneID:203228,MIM:1;Name=C9orf72\n"
    "X\ta\tgene\t500\t900\t.\t+\t.\tID=gene-XIST;Name=XIST\n",
    "ncbi.gtf": "#gtf-version 2.2\n"
    'NC_000001.11\tCurated Genomic\tgene\t1000\t2000\t.\t+\t.\tgene_id "C9orf72"; transcript_id ""; '
    'db_xref "GeneID:203228"; gene "C9orf72";\n'
    'NW_025791756.1\ta\tgene\t1\t9000\t.\t+\t.\tgene_id "C9orf72_1"; db_xref "GeneID:203228"; '
    'gene "C9orf72";\n'
    'NC_000023.11\ta\tgene\t500\t900\t.\t+\t.\tgene_id "XIST"; gene "XIST";\n###\n',
    "mouse_without_regions.gff": "NC_000067.7\ta\tgene\t1000\t2000\t.\t+\t.\tID=gene-C9orf72;Name=C9orf72\n"
    "NC_000086.8\ta\tgene\t500\t900\t.\t+\t.\tID=gene-XIST;Name=XIST\n",
    "magma.genes.annot": "# window_up = 0\n# window_down = 0\nC9orf72\t1:1000:2000\tsnp0\tsnp2\n"
    "XIST\t23:500:900\tsnp5\trs404\n",
    "snps.txt": "snp0 C9orf72\nsnp2 C9orf72\nsnp5 XIST\nsnp6 NA\nrs404 XIST\n",
    "snps.tsv": "CHR\tGene\tSNP\n1\tC9orf72\tsnp0\n1\tC9orf72\tsnp2\nX\tXIST\tsnp5\n2\t\tsnp6\n",
}


def write_file(directory, name, text):
    (directory / name).write_text(text)
    return directory / name


def assign_genes(gene_map, window_kb=0, variants=VARIANTS):
    actual = gene_map.assign_variants(variants, window_kb)
    return {name: members.tolist() for name, members in zip(gene_map.names, actual, strict=True)}


@pytest.mark.parametrize("name", MAPS)
def test_all_formats_give_same_genes(tmp_path, name):
    assert assign_genes(read_gene_map(write_file(tmp_path, name, MAPS[name]))) == EXPECTED
    compressed_path = tmp_path / f"{name}.gz"
    compressed_path.write_bytes(gzip.compress(MAPS[name].replace("\n", "\r\n").encode("utf-8-sig")))
    assert assign_genes(read_gene_map(compressed_path)) == EXPECTED


def test_explicit_format_overrides_detection(tmp_path):
    path = write_file(tmp_path, "genes.txt", "1 999 2000 A\n")
    assert assign_genes(read_gene_map(path)) == {"A": [0, 1, 2]}
    assert assign_genes(read_gene_map(path, "bed")) == {"A": [0, 2]}


def test_gene_is_union_of_intervals(tmp_path):
    gene_map = read_gene_map(write_file(tmp_path, "glist", "1 900 999 A\n1 49000 51000 A\n2 1 2000 A\n"))
    assert assign_genes(gene_map) == {"A": [1, 4, 6]}
    assert assign_genes(gene_map, window_kb=1.001) == {"A": [0, 1, 2, 4, 6]}


def test_unplaced_variant_is_assigned_only_by_id(tmp_path):
    assert 7 not in assign_genes(read_gene_map(write_file(tmp_path, "glist", MAPS["glist"])), 100)["C9orf72"]
    assert assign_genes(read_gene_map(write_file(tmp_path, "table", "snp7\tA,B\n"))) == {"A": [7], "B": [7]}


def test_chromosome_23_is_autosome_in_dog(tmp_path):
    gene_map = read_gene_map(write_file(tmp_path, "glist", "23 1 90 A\nX 1 90 B\n"))
    assert assign_genes(gene_map, variants=make_variants(["23", "X", "38"], [5, 5, 5])) == {
        "A": [0],
        "B": [1],
    }


def test_get_gene_names_joins_overlapping_genes(tmp_path):
    gene_map = read_gene_map(write_file(tmp_path, "glist", "1 1 1000 B\n1 1000 3000 A\n"))
    assert gene_map.get_gene_names(VARIANTS, 0, np.array([2, 4, 1, 2])).to_list() == ["A,B", None, "B", "A,B"]


@given(
    st.lists(
        st.tuples(st.sampled_from("12"), st.integers(1, 3000), st.integers(0, 900), st.sampled_from("AB")),
        min_size=1,
    )
)
def test_assignment_matches_linear_search(tmp_path_factory, rows):
    text = "".join(
        f"{chromosome} {start} {start + length} {name}\n" for chromosome, start, length, name in rows
    )
    actual = assign_genes(
        read_gene_map(write_file(tmp_path_factory.getbasetemp(), "drawn", text)), window_kb=0.1
    )
    for gene, members in actual.items():
        assert members == [
            index
            for index, (variant_chromosome, position) in enumerate(
                VARIANTS.labels.select("CHROM", "POS").rows()
            )
            if position > 0
            and any(
                (name, chromosome) == (gene, variant_chromosome)
                and start - 100 <= position <= start + length + 100
                for chromosome, start, length, name in rows
            )
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1 5 A\n1 2 6 B\n1 x 9 C\n", "line 3: 'x' is not a position"),
        ("1,1,5,A\n,2,9,B\n", "line 2: B has no chromosome"),
        ("1 1 5 A\n1 9 2 B\n", "line 2: B ends before it starts"),
        ("1 1 5 A\n1 2 6\n", "line 2: a gene needs chromosome, start, end and name"),
        ("\n", "it is empty"),
        ("P about A B C\n", "no known kind of gene map"),
        ("CHR START END GENE\n", "no genes were found"),
        ("NC_037328.1 1 5 A\n", r"none of its chromosomes \(NC_037328.1\) has a SNP .* 1, X, 2"),
        ("A snp0\n", r"none of its SNPs \(A\) is among those analyzed \(snp0"),
    ],
)
def test_read_gene_map_raises_on_invalid_file(tmp_path, text, message):
    with pytest.raises(GxgError, match=message):
        assign_genes(read_gene_map(write_file(tmp_path, "map", text)))


def select_genes(tmp_path, gmt, map_name="gene.loc", listed=None):
    gene_map = read_gene_map(write_file(tmp_path, map_name, MAPS[map_name]))
    candidates = find_candidates(gene_map, read_gmt(write_file(tmp_path, "sets.gmt", gmt)), listed)
    genes, pathways = select_genotyped_genes(candidates, VARIANTS, 0)
    return list(genes), [sorted(pathway) for pathway in pathways]


@pytest.mark.parametrize(
    ("gmt", "map_name"),
    [
        ("P\tabout\tC9orf72\tXIST\n", "glist"),
        ("P\tabout\tC9ORF72\txist\n", "glist"),
        ("P\tabout\t203228\t7503\n", "gene.loc"),
        ("P\tabout\t203228\tXIST\n", "ncbi.gff"),
        ("P\tabout\tENSG01\tENSG02.11\n", "genes.gtf"),
        ("P\tabout\tENSG01\tENSG02\n", "genes.gff3"),
        ("\nA name with spaces\t\tC9orf72\tXIST\t\t\n\n\t\t\n", "glist"),
        ("P\tabout\tC9orf72\tXIST\tXIST\n", "glist"),
        ("P\tabout\tC9orf72\tXIST\nP\tabout\tC9orf72\tXIST\n", "glist"),
        ("P\tabout\tC9orf72\nP\tabout\tXIST\n", "glist"),
        ("P\tabout\tC9orf72\tXIST\nQ\tthe same\t7503\tC9ORF72\nEmpty\tset\n", "gene.loc"),
        ("P\t\tC9orf72,1.0\tXIST,0.5\n", "glist"),
    ],
)
def test_gmt_forms_give_one_pathway_of_both_genes(tmp_path, gmt, map_name):
    assert select_genes(tmp_path, gmt, map_name) == (["C9orf72", "XIST"], [["C9orf72", "XIST"]])


def test_listed_genes_keep_pathways_with_two_members(tmp_path):
    gmt = "P\t\tC9orf72\tXIST\tA\nQ\t\tC9orf72\tXIST\tB\nR\t\tXIST\tB\n"
    assert len(select_genes(tmp_path, gmt)[1]) == 3
    assert len(select_genes(tmp_path, gmt, listed=["xist", "203228"])[1]) == 2


@pytest.mark.parametrize(
    ("gmt", "message"),
    [
        ("P\tabout\t203228\t7503\n", r"pathways \(203228, 7503\) is in .* \(C9orf72, XIST\)"),
        ("P about C9orf72 XIST\n", "line 1: .* no tab"),
        ("P\tXIST\n", "has no genes"),
        ("P\tabout\tXIST\tTP53\n", "two genes with SNPs, and the candidates have 1"),
    ],
)
def test_read_gmt_raises_on_invalid_file(tmp_path, gmt, message):
    with pytest.raises(GxgError, match=message):
        select_genes(tmp_path, gmt, "glist")


def test_select_pathways_by_name_and_pattern():
    sets = {name: ["A"] for name in ("TCR signaling", "Interleukin-12 signaling", "Apoptosis", "Mitosis")}
    assert list(select_pathways(sets, ["apoptosis"], re.compile("TCR"), "f")) == [
        "TCR signaling",
        "Apoptosis",
    ]
    with pytest.raises(GxgError, match="nearest names are 'TCR signaling'"):
        select_pathways(sets, ["TCR signalling"], None, "f")
    with pytest.raises(GxgError, match="matches 'Wnt'"):
        select_pathways(sets, [], re.compile("Wnt"), "f")


@pytest.fixture
def gene_map(tmp_path):
    lines = (f"{index + 101}\t1\t1000\t2000\t+\t{name}\n" for index, name in enumerate("ABCDEF"))
    return read_gene_map(write_file(tmp_path, "gene.loc", "".join(lines)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Gene\n"A"\nB, C # comment\n', "A B C"),
        ("A B\n", "A B"),
        ("A 101\nB 102\n", "A 101 B 102"),
        ("A B C\nD E F\nA B\n", "A B C D E F A B"),
    ],
)
def test_read_gene_list_accepts_lists_of_single_genes(tmp_path, gene_map, text, expected):
    assert read_gene_list(gene_map, write_file(tmp_path, "list", text)) == expected.split()


PAIR_TABLES = {
    "plain": "A B\n# comment\nC D\n",
    "scored.csv": "gene_a,gene_b,score\nA,B,0.9\nC,D,0.5\n",
    "edges": "source\ttarget\nA\tB\nC\tD\n",
    "string_export": "#node1\tnode2\tnode1_string_id\tnode2_string_id\n"
    "A\tB\t9606.P1\t9606.P2\nC\tD\t9606.P3\t9606.P4\n",
    "string_api": "stringId_A\tstringId_B\tpreferredName_A\tpreferredName_B\n"
    "9606.P1\t9606.P2\tA\tB\n9606.P3\t9606.P4\tC\tD\n",
    "string_links": "protein1 protein2 combined_score\n4932.A 4932.B 900\n4932.C 4932.D 700\n",
    "biogrid.tab3": "#BioGRID Interaction ID\tEntrez Gene Interactor A\tEntrez Gene Interactor B\t"
    "BioGRID ID Interactor A\tBioGRID ID Interactor B\t"
    "Official Symbol Interactor A\tOfficial Symbol Interactor B\n"
    "1\t101\t102\t105\t106\tA\tOLD_NAME\n2\t-\t104\t105\t106\tC\t-\n",
    "biogrid.mitab": "#ID Interactor A\tID Interactor B\tAlt IDs Interactor A\tAlt IDs Interactor B\n"
    "entrez gene/locuslink:101\tentrez gene/locuslink:9\t-\tbiogrid:1|entrez gene/locuslink:B\n"
    "entrez gene/locuslink:103\tentrez gene/locuslink:104\t-\t-\n",
}


def resolve_pairs(gene_map, pair_list):
    genes = [next(filter(None, map(gene_map.find_genes, names)))[0] for names in pair_list.spellings]
    return np.array(genes)[pair_list.pairs].tolist()


@pytest.mark.parametrize("name", PAIR_TABLES)
def test_pair_tables_give_same_pairs_and_are_refused_as_gene_lists(tmp_path, gene_map, name):
    path = write_file(tmp_path, name, PAIR_TABLES[name])
    assert resolve_pairs(gene_map, read_gene_pairs(path)) == [[0, 1], [2, 3]]
    with pytest.raises(GxgError, match="Pass it as `gene_pairs`"):
        read_gene_list(gene_map, path)


def test_string_protein_info_translates_protein_ids(tmp_path, gene_map):
    links = write_file(tmp_path, "links", "protein1 protein2 combined_score\n9606.ENSP1 9606.ENSP2 900\n")
    info = write_file(tmp_path, "info", "#string_protein_id\tpreferred_name\n9606.ENSP1\tE\n9606.ENSP2\tA\n")
    assert resolve_pairs(gene_map, read_gene_pairs(links, info)) == [[4, 0]]


@pytest.mark.parametrize(
    ("text", "message"), [("A B\nC\n", "line 2: a gene pair needs 2"), ("\n", "no gene pairs")]
)
def test_read_gene_pairs_raises_on_invalid_file(tmp_path, text, message):
    with pytest.raises(GxgError, match=message):
        read_gene_pairs(write_file(tmp_path, "pairs", text))


def test_repeated_gene_lists_and_gmt_files_are_merged(tmp_path, gene_map):
    paths = write_file(tmp_path, "a", "Gene\nA\n"), write_file(tmp_path, "b", "Gene\nB\n")
    assert read_gene_list(gene_map, *paths) == ["A", "B"]
    paths = write_file(tmp_path, "a.gmt", "P\t\tA\n"), write_file(tmp_path, "b.gmt", "P\t\tB\nQ\t\tC\n")
    assert read_gmt(*paths) == {"P": ["A", "B"], "Q": ["C"]}


@pytest.mark.parametrize("text", ["1 1000 2000 Dl\nX 500 900 dl\n", "snp0 Dl\nsnp2 Dl\nsnp5 dl\n"])
def test_names_that_differ_in_case_are_distinct_genes(tmp_path, text):
    gene_map = read_gene_map(write_file(tmp_path, "map", text))
    assert assign_genes(gene_map) == {"Dl": [0, 2], "dl": [5]}
    assert [gene_map.find_genes(name) for name in ("Dl", "dl", "DL", "other")] == [[0], [1], [0, 1], []]


@pytest.mark.parametrize(
    "template",
    [
        '{0}\ta\tgene\t{1}\t{2}\t.\t+\t.\tgene_id "{3}"; gene_name "Y_RNA";\n',
        '{0}\ta\texon\t{1}\t{2}\t.\t+\t.\tgene_id "{3}"; gene_name "Y_RNA";\n',
        "{0}\ta\tncRNA_gene\t{1}\t{2}\t.\t+\t.\tID=gene:{3};Name=Y_RNA\n",
        "{3}\t{0}\t{1}\t{2}\t+\tY_RNA\n",
        "CHR,START,END,Gene stable ID,Gene name\n{0},{1},{2},{3},Y_RNA\n",
    ],
)
def test_distinct_ids_with_one_name_are_distinct_genes(tmp_path, template):
    rows = [(1, 1000, 2000, "ENSG01.2"), ("X", 500, 900, "ENSG02.1"), ("Y", 500, 900, "ENSG02.1_PAR_Y")]
    gene_map = read_gene_map(write_file(tmp_path, "map", "".join(template.format(*row) for row in rows)))
    assert assign_genes(gene_map) == {"Y_RNA_ENSG01": [0, 2], "Y_RNA_ENSG02": [5]}
    assert [gene_map.find_genes(name) for name in ("Y_RNA", "ENSG02", "Y_RNA_ENSG01")] == [[0, 1], [1], [0]]
    assert len(select_genotyped_genes(find_candidates(gene_map, {}, ["Y_RNA"]), VARIANTS, 0)[0]) == 2


def test_transcript_ids_do_not_split_a_gene(tmp_path):
    text = "chrom\tstart\tend\tensembl_transcript_id\tsymbol\n1\t1000\t1001\tT1\tA\n1\t1999\t2000\tT2\tA\n"
    assert assign_genes(read_gene_map(write_file(tmp_path, "map", text))) == {"A": [0, 2]}


def test_gff3_gene_with_parent_is_kept_and_transcript_is_not(tmp_path):
    features = [
        ("operon", 1, 3000, "ID=operon1"),
        ("gene", 1000, 1001, "ID=g1;Name=A;Parent=operon1"),
        ("pseudogene", 1999, 2000, "ID=t2;Name=B-001;Parent=g2"),
        ("pseudogene", 1999, 2000, "ID=g2;Name=B;Parent=operon1"),
    ]
    text = "".join("1\ta\t{}\t{}\t{}\t.\t+\t.\t{}\n".format(*feature) for feature in features)
    assert assign_genes(read_gene_map(write_file(tmp_path, "map.gff3", text))) == {"A": [2], "B": [0]}


def test_map_may_number_x_as_the_fileset_does(tmp_path):
    gene_map = read_gene_map(write_file(tmp_path, "map", "1 1000 2000 C9orf72\n20 500 900 XIST\n"))
    assert assign_genes(gene_map, variants=replace(VARIANTS, chromosome_aliases={"20": "X"})) == EXPECTED
