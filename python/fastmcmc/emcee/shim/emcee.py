"""What a worker process finds for `import emcee`. It puts the package in its own place."""

from fastmcmc.emcee import alias

alias()
