name: relvqa
channels:
  - conda-forge
  - nodefaults
# Programs only. The libraries are in pyproject.toml, and `make environment` installs both.
dependencies:
  - python=3.14 # h5py has no build for 3.15
  - git
  - curl
  - pip
