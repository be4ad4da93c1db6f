"""What a fit says about itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from robodyn.evaluation.metrics import Metrics, aligned

POOR_COVERAGE = 0.6  # of a 95% interval; one region has few independent errors, so some slack is chance


@dataclass(frozen=True)
class FitSummary:
    """`print` shows the held-out errors, the cutoff, the mechanism, the corrections and the warnings.

    Attributes:
        rows: how many were fitted on.
        held_out: for each region of the log, the metrics of a refit without it, calibrated on the others.
        warnings: those that the fit gave.
        corrections: what it found in the log and allowed for, such as spikes or a delay.
        untested: the joints whose direction the log does not show, so that the description was believed.
    """

    rows: int
    held_out: dict[str, Metrics]
    warnings: tuple[str, ...]
    corrections: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()

    def __str__(self) -> str:
        notes = [f"Corrected: {text}" for text in self.corrections]
        notes += [f"Warning: {text}" for text in self.warnings if text not in self.corrections]
        notes += [self.untested_in_words()] * bool(self.untested)
        return "\n\n".join([aligned(self.table()) + vars(self).get("_more", str)(), *notes])

    def untested_in_words(self) -> str:
        return (
            f"The log does not show the direction of {', '.join(self.untested)}, so the description's is "
            "taken on trust. Frames and forces depend on it."
        )

    def followed_by(self, more: Callable[[], str]) -> "FitSummary":
        """An equal summary whose text goes on with one that is made only when it is shown."""
        summary = replace(self)
        vars(summary)["_more"] = more
        return summary

    def table(self) -> list[list[str]]:
        table = [["held-out region", "rows", "RMSE", "log-lik.", "in the 95% interval", "worst joint"]]
        for name, metrics in self.held_out.items():
            worst = min(metrics.joints, key=lambda joint: joint.coverage["95%"])
            figures = [f"{metrics.rmse:.3g}", f"{metrics.log_likelihood:.2f}", f"{metrics.coverage:.1%}"]
            table.append([name, f"{metrics.rows:,}", *figures, f"{worst.name}: {worst.coverage['95%']:.1%}"])
        return table


def poor_coverage(held_out: dict[str, Metrics]) -> list[str]:
    """A warning for each region in which the intervals of some joint failed."""
    messages = []
    for region, metrics in held_out.items():
        failed = [joint for joint in metrics.joints if joint.coverage["95%"] < POOR_COVERAGE]
        if shares := ", ".join(f"{joint.coverage['95%']:.0%} of {joint.name}'s" for joint in failed):
            messages.append(
                f"in the held-out region '{region}', the 95% intervals held only {shares} efforts: "
                "record more varied motion before you rely on them outside this log"
            )
    return messages
