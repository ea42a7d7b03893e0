"""This package puts Cambium into an agent's loop: client configs, hooks, and a project's first setup."""
