"""Convert the shipped models to the ONNX graphs that they carry: python -m training.recipes.graphs

Run this after a change to a network or to the conversion. A test fails until then.
"""

from zoo.export.onnx_graphs import write_graphs
from zoo.storage.folder import open_folder, shipped_names

if __name__ == "__main__":
    for name in shipped_names():
        folder = open_folder(name)
        print(write_graphs(folder, folder.path))
