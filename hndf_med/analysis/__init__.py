"""Shape statistics: modes, outliers, and tests on a registered cohort."""
