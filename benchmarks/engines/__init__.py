"""The workloads of `benchmarks.workloads`, written once for each engine."""
