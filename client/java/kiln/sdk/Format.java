package kiln.sdk;

/** The form in which the app passes an input or receives an output: kiln_format. */
public final class Format {
  /** Where an input's frames lie. The last two run on OpenGL ES. */
  public enum FrameSource {
    MEMORY,
    /** The load, and every call of the model, needs the texture's EGL context current. */
    EXTERNAL_TEXTURE,
    HARDWARE_BUFFER
  }

  final boolean isOutput;
  final String tensor;

  /** Null means the model's own. */
  public DataType type;
  public boolean channelsFirst;
  public float[] scale = {};
  public float[] offset = {};
  /** Binds dynamic dimensions, each to an extent or to {@link #upTo}. */
  public long[] shape = {};
  /** If not 0, the input takes a {@link Frame} of up to that size. */
  public int frameWidth;
  public int frameHeight;
  public FrameSource frameSource = FrameSource.MEMORY;

  Format(boolean isOutput, String tensor) {
    this.isOutput = isOutput;
    this.tensor = tensor;
  }

  /** An extent of the shape, for a plan that takes every length from 1 to the bound. */
  public static long upTo(long bound) {
    return bound > 1 ? -bound : bound;
  }
}
