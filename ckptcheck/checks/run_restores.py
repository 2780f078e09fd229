def explain_restores(trace, allow, log):
    pass
