#ifndef PYPTO_OPERATOR_SUPPORT
#define PYPTO_OPERATOR_SUPPORT
namespace pypto_host {
struct Expected {
  int32_t dtype;
  std::vector<int64_t> shape;
};

inline pypto_status check_view(const pypto_tensor_view* view, const Expected& expected) {
  if (!view || view->rank < 0 || (view->rank && !view->shape)) return PYPTO_INVALID_ARGUMENT;
  if (view->dtype != expected.dtype) return PYPTO_UNSUPPORTED_DTYPE;
  if (std::vector<int64_t>(view->shape, view->shape + view->rank) != expected.shape) return PYPTO_INVALID_ARGUMENT;
  int64_t dense = 1;
  bool is_contiguous = true;
  for (int32_t axis = view->rank; axis-- > 0; dense *= view->shape[axis])
    is_contiguous &= !view->strides || view->shape[axis] == 1 || view->strides[axis] == dense;
  return is_contiguous || dense == 0 ? PYPTO_SUCCESS : PYPTO_NOT_SUPPORTED;
}

// Runs `launch` with its buffers taken from the caller's workspace. No exception crosses the C interface.
template <typename Launch> pypto_status execute(void* workspace, size_t size, size_t needed, Launch launch) {
  if (size < needed) return PYPTO_WORKSPACE_TOO_SMALL;
  if (needed && !workspace) return PYPTO_INVALID_ARGUMENT;
  arena = {static_cast<char*>(workspace), workspace ? size : 0, 0};
  pypto_status status = PYPTO_SUCCESS;
  try {
    launch();
  } catch (...) {
    status = PYPTO_RUNTIME_ERROR;
  }
  arena = {};
  return status;
}
}  // namespace pypto_host
#endif
