package kiln.sdk;

import java.nio.ByteBuffer;

/** A camera's picture: YUV 4:2:0 in direct buffers, or an image. The fields are those of kiln_frame. */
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
  // It has planes, or an order and a packed buffer, or one of the two images.
  Plane[] planes;
  Order order;
  ByteBuffer packed;
  int texture;
  Object hardwareBuffer;

  /** A GL_TEXTURE_EXTERNAL_OES of that size, such as a SurfaceTexture's. */
  public static Frame ofExternalTexture(int width, int height, int texture) {
    if (texture == 0) throw new IllegalArgumentException("the texture is 0");
    Frame frame = new Frame(width, height);
    frame.texture = texture;
    return frame;
  }

  /** An android.hardware.HardwareBuffer with the usage GPU_SAMPLED_IMAGE. It knows its size. */
  public static Frame ofHardwareBuffer(Object buffer) {
    if (buffer == null || !buffer.getClass().getName().equals("android.hardware.HardwareBuffer")) {
      throw new IllegalArgumentException("that is no android.hardware.HardwareBuffer");
    }
    Frame frame = new Frame(0, 0);
    frame.hardwareBuffer = buffer;
    return frame;
  }

  private Frame(int width, int height) {
    this.width = width;
    this.height = height;
  }

  public Frame(int width, int height, Plane y, Plane u, Plane v) {
    this(width, height);
    planes = new Plane[] {y, u, v};
  }

  public Frame(int width, int height, Order order, ByteBuffer buffer) {
    this(width, height);
    this.order = order;
    packed = buffer.slice();
  }
}
