"""One interface over bed, pgen, VCF/BCF and BGEN."""
