"""Each command's options. Standard library only, so that help is instant."""
