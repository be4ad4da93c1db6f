import torch

from robodyn.evaluation.regions import outer_regions


def test_held_out_regions_are_outer_parts_and_whole_blocks_of_time(arm):
    q, qd, qdd = (torch.tensor(arm()[name]) for name in ("q", "qd", "qdd"))
    one_end, other_end, fastest, hardest = (region.held_out for region in outer_regions(q, qd, qdd).values())
    assert qd.norm(dim=1)[~fastest].max() <= qd.norm(dim=1).quantile(0.75)
    assert (q[one_end].mean(0) - q[other_end].mean(0)).norm() > 1
    for mask in (one_end, other_end, fastest, hardest):
        assert 0.25 < mask.float().mean() < 0.38
        assert mask.diff().sum() < 0.1 * len(q)  # rows picked at random would change over at 45%
