// A Python module whose one attribute, `table`, is this instruction set's function table.
#include <Python.h>

#include "simd/fit_ops.hpp"
#include "simd/gram_ops.hpp"
#include "simd/model_ops.hpp"
#include "simd/site_ops.hpp"
#include "simd/stream_ops.hpp"
#include "simd/variate_ops.hpp"

#define MMDKIT_QUOTE(text) #text
#define MMDKIT_NAME(isa) MMDKIT_QUOTE(isa)
#define MMDKIT_JOIN(a, b) a##b
#define MMDKIT_INIT(isa) MMDKIT_JOIN(PyInit__simd_, isa)

PyMODINIT_FUNC MMDKIT_INIT(MMDKIT_ISA)() {
  using namespace mmdkit::simd;
  static Table table{MMDKIT_NAME(MMDKIT_ISA),
                     &kVariateOps,
                     &kGramOps,
                     &kStreamOps,
                     &kFitOps,
                     &kModelOps,
                     &kSiteOps};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "_simd_" MMDKIT_NAME(MMDKIT_ISA),
                                nullptr,
                                -1,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  PyObject* module = PyModule_Create(&definition);
  PyObject* capsule = PyCapsule_New(&table, kCapsuleName, nullptr);
  if (module != nullptr && PyModule_AddObjectRef(module, "table", capsule) < 0) Py_CLEAR(module);
  Py_XDECREF(capsule);
  return module;
}
