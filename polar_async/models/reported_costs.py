"""The most that a request can cost at a gateway that reports its charges, and whose prices nobody has given."""

from polar_async.chat import Usage


class ReportedCosts:
    """Begins with the first check, which is too short to have been cached."""

    def __init__(self, usage: Usage, usd: float) -> None:
        self._first, self._first_usd = usage, usd
        # Neither kind of token can have cost more than the whole.
        self._input_usd, self._output_usd = usd / usage.input, usd / max(1, usage.output)

    def add(self, usage: Usage, usd: float) -> None:
        self._input_usd = max(self._input_usd, usd / usage.input)  # Caching makes it vary, so the dearest stands.
        if usage.output:
            self._output_usd = min(self._output_usd, usd / usage.output)
        least_input_usd = (usd - usage.output * self._output_usd) / usage.input
        if self._first.output and least_input_usd > 0:
            # A long prompt shows what the first check's prompt cost, and so how little was left for its reply.
            left_usd = self._first_usd - self._first.input * least_input_usd
            self._output_usd = min(self._output_usd, max(left_usd / self._first.output, least_input_usd))

    def worst_case_usd(self, size_bytes: int, max_tokens: int) -> float:
        return size_bytes * self._input_usd + max_tokens * self._output_usd
