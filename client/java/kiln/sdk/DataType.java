package kiln.sdk;

/** The type of a tensor's elements. */
public enum DataType {
  FLOAT32, FLOAT16, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, BOOL
}
