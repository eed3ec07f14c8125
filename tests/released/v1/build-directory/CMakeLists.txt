# Stands for the generated project.
