"""Bayesian mixed-model GWAS and polygenic score scans."""
