# A new NumPy array with a copy of `values`, which a user's code may keep or change.
cdef object new_array(const double* values, Py_ssize_t count)
