#ifndef PYPTO_OPERATOR_TYPES
#define PYPTO_OPERATOR_TYPES
#include <stddef.h>
#include <stdint.h>

typedef enum pypto_status {
  PYPTO_SUCCESS = 0,
  PYPTO_INVALID_ARGUMENT = 1,
  PYPTO_UNSUPPORTED_DTYPE = 2,
  PYPTO_RUNTIME_ERROR = 3,
  PYPTO_WORKSPACE_TOO_SMALL = 4,
  PYPTO_NOT_SUPPORTED = 5
} pypto_status;

typedef enum pypto_dtype {
$dtypes
} pypto_dtype;

typedef struct pypto_tensor_view {
  int32_t dtype; /* A pypto_dtype. */
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. NULL means contiguous. */
} pypto_tensor_view;
#endif
