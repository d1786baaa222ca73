"""Random pathways (gene sets) for simulated genes."""

from gxg_cli.simulation.effects import Effect
from gxg_cli.simulation.genome import make_sequential_ids
from gxg_cli.simulation.randomness import RandomStream, make_generator

PATHWAY_COUNT = 20
MAX_RANDOM_GENES_PER_PATHWAY = 20
CAUSAL_PAIR_PROBABILITY = 0.5


def draw_pathways(gene_names: list[str], effects: list[Effect], seed: int) -> dict[str, list[str]]:
    """Return sorted random gene sets by pathway name.

    The first pathway also contains every causal gene. Each other pathway contains each causal gene pair
    with probability `CAUSAL_PAIR_PROBABILITY`.
    """
    rng = make_generator(seed, RandomStream.PATHWAYS)
    random_gene_count = min(MAX_RANDOM_GENES_PER_PATHWAY, max(len(gene_names) // 4, 2))
    genes_by_effect = [[factor.name for factor in effect.factors if factor.is_gene] for effect in effects]
    pathways = {}
    for pathway_index, name in enumerate(make_sequential_ids("PATHWAY", PATHWAY_COUNT)):
        members = {gene_names[index] for index in rng.permutation(len(gene_names))[:random_gene_count]}
        for causal_genes in genes_by_effect:
            if pathway_index == 0 or (len(causal_genes) == 2 and rng.random() < CAUSAL_PAIR_PROBABILITY):
                members.update(causal_genes)
        pathways[name] = sorted(members)
    return pathways
