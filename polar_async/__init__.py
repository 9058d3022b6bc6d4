"""An exact, crash-safe and fast evaluator for POLAR-Bench."""
