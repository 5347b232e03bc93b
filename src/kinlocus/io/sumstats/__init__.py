"""Summary statistics in any dialect: the one reader, and the one harmoniser of alleles."""
