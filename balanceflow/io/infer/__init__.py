"""Gives columns of text their types: by evidence, by a question, or not at all."""
