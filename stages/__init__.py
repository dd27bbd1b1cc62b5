"""One module for each DVC stage: read the parameters, call the library, write the outputs."""
