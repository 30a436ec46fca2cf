"""A certification's report, as text and as JUnit XML."""
