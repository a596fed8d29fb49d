package android.hardware;

import java.nio.ByteBuffer;

/** Stands in for Android's, over RGBA bytes. mock_android.cc reads its fields. */
public final class HardwareBuffer {
  private final int width;
  private final int height;
  private ByteBuffer rgba;

  public HardwareBuffer(int width, int height, ByteBuffer rgba) {
    this.width = width;
    this.height = height;
    this.rgba = rgba;
  }

  public int getWidth() {
    if (rgba == null) throw new IllegalStateException("the buffer is closed");
    return width;
  }

  public int getHeight() {
    if (rgba == null) throw new IllegalStateException("the buffer is closed");
    return height;
  }

  public void close() {
    rgba = null;
  }
}
