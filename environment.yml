# From the top of a clone: conda env create -f environment.yml (or micromamba create -f ...)
name: onh-toolkit
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - anywidget>=0.9
  - beautifulsoup4>=4.13
  - cachetools>=5
  - defusedxml>=0.7
  - filelock>=3.13
  - imagecodecs>=2024.6
  - ipywidgets>=8.1
  - jinja2>=3.1
  - joblib>=1.4
  - jupyterlab>=4.2
  - python-kaleido>=1.3
  - lazy-loader>=0.4
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2
  - pillow>=10.1
  - platformdirs>=4
  - plotly>=6.1.1
  - pooch>=1.9
  - pydantic>=2.7
  - pywavelets>=1.6
  - pyyaml>=6
  - scikit-image>=0.24
  - scikit-learn>=1.6
  - scipy>=1.13
  - statsmodels>=0.14.2
  - threadpoolctl>=3.5
  - tifffile>=2024.1
  - tqdm>=4.66
  - typer>=0.16
  - voila>=0.5.8
  - pip
  - pip:
      - -e .
