# conda env create -f environment.yml
name: topspark
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - numba>=0.63
  - numpy>=2.0
  - nvidia-ml-py
  - pytest
  - pip
  # numba-cuda, CuPy, PyTorch and torchvision come from pip, so that they share one CUDA 13
  # toolkit. setup.cfg lists them.
  - pip:
      - --editable .[cuda,torch,dask,test]
