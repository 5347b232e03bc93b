"""What the commands on summary statistics share: their GWAS files, excluded regions and a choice of scores."""
