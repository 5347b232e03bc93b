date_metadata_last_modified: 2027-01-02
author_notes: The trait is ordinal, and beta is a population-averaged log odds ratio.
trait_description:
- stage
genome_assembly: NR
coordinate_system: 1-based
samples:
- sample_size: 40
data_file_name: stage.tsv.gz
file_type: GWAS-SSF v1.0
data_file_md5sum: 41484bb9eb671e46323224c08c40a2d6
analysis_software: kinlocus 0.2.0
adjusted_covariates:
- age
is_harmonised: false
is_sorted: true
