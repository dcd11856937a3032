"""The measurements behind the docs' figures. Run each as a module, on a quiet machine."""
