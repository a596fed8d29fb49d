package kiln.sdk;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** An input or output. The fields are those of kiln_tensor. */
public final class Tensor {
  public final String name;
  public final DataType type;
  /** A length that is known only when running has its bound here. */
  public final long[] shape;
  public final long bytes;
  public final float scale;
  public final long zeroPoint;
  public final List<String> labels;

  Tensor(String name, int type, long[] shape, long bytes, float scale, long zeroPoint,
      String[] labels) {
    this.name = name;
    this.type = DataType.values()[type - 1];
    this.shape = shape;
    this.bytes = bytes;
    this.scale = scale;
    this.zeroPoint = zeroPoint;
    this.labels = Collections.unmodifiableList(Arrays.asList(labels));
  }

  /** A direct buffer that holds it, in this machine's byte order. */
  public ByteBuffer allocate() {
    return ByteBuffer.allocateDirect(Math.toIntExact(bytes)).order(ByteOrder.nativeOrder());
  }
}
