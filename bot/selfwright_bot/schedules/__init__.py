"""Tasks that an agent does later, once or again and again."""
