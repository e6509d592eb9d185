from cases import _recurrences


def own(batch, tokens, heads, key_width, decay):
    return _recurrences.delta_gates(batch, tokens, heads, key_width, decay=decay)


reference, work, GATE = _recurrences.delta_rule, _recurrences.work(products=3), _recurrences.GATE
CORRECTNESS, ERRORS, BENCHMARKS = _recurrences.cases(own)
