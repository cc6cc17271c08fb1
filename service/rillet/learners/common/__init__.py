"""What several learners use: id tables, vectors, scaling and searches."""
