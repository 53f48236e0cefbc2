"""The pages and pictures of a cohort."""
