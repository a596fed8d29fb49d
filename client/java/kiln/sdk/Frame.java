package kiln.sdk;

import java.nio.ByteBuffer;

/** A YUV 4:2:0 picture from a camera, in direct buffers. The fields are those of kiln_frame. */
public final class Frame {
  public enum Colors { BT601_FULL, BT601_LIMITED, BT709_FULL, BT709_LIMITED }

  /** For a frame in one buffer without gaps. */
  public enum Order { NV12, NV21, I420 }

  /** As android.media.Image.Plane has it. It starts at the buffer's position. */
  public static final class Plane {
    final ByteBuffer buffer;
    final int rowStride;
    final int pixelStride;

    public Plane(ByteBuffer buffer, int rowStride, int pixelStride) {
      this.buffer = buffer.slice();
      this.rowStride = rowStride;
      this.pixelStride = pixelStride;
    }
  }

  public Colors colors = Colors.BT601_FULL;
  /** Left, top, width and height. Zeros mean the whole frame. */
  public float[] crop = new float[4];
  public float tilt;
  public int rotation;
  public boolean mirror;
  public boolean letterbox;

  final int width;
  final int height;
  // Either these, or the next two.
  Plane[] planes;
  Order order;
  ByteBuffer packed;

  public Frame(int width, int height, Plane y, Plane u, Plane v) {
    this.width = width;
    this.height = height;
    planes = new Plane[] {y, u, v};
  }

  public Frame(int width, int height, Order order, ByteBuffer buffer) {
    this.width = width;
    this.height = height;
    this.order = order;
    packed = buffer.slice();
  }
}
