package kiln.sdk;

import java.io.File;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** A plan on the GPU: kiln/executor.h. Threads take turns. */
public final class Model implements AutoCloseable {
  private static final int INPUT = 0;
  private static final int OUTPUT = 1;

  public final List<Tensor> inputs;
  public final List<Tensor> outputs;

  // They keep alive the memory that the library points to.
  private final ByteBuffer[] boundInputs;
  private final ByteBuffer[] results;
  private long handle;

  Model(long handle) {
    this.handle = handle;
    inputs = Collections.unmodifiableList(Arrays.asList(Native.tensors(handle, INPUT)));
    outputs = Collections.unmodifiableList(Arrays.asList(Native.tensors(handle, OUTPUT)));
    boundInputs = new ByteBuffer[inputs.size()];
    results = new ByteBuffer[outputs.size()];
  }

  /** Loads a .kplan file, and runs the check that it carries. */
  public static Model open(File plan) {
    return new Model(Native.openPlan(plan.getPath()));
  }

  /** A model for that entry point, on the same weights and state. */
  public synchronized Model openSignature(String name) {
    return new Model(Native.openSignature(open(), name));
  }

  /** For a language model. It has a cache of its own, and may outlive the model. */
  public synchronized Conversation startConversation() {
    return new Conversation(Native.startConversation(open()));
  }

  /** By a tensor's name or alias. */
  public synchronized int inputIndex(String name) {
    return Native.findTensor(open(), INPUT, name);
  }

  public synchronized int outputIndex(String name) {
    return Native.findTensor(open(), OUTPUT, name);
  }

  /** Every later run reads the whole of this direct buffer, as {@link Tensor#allocate} makes it. */
  public synchronized void setInput(int index, ByteBuffer buffer) {
    if (buffer.order() != ByteOrder.nativeOrder() && inputs.get(index).type != DataType.UINT8
        && inputs.get(index).type != DataType.INT8 && inputs.get(index).type != DataType.BOOL) {
      throw new IllegalArgumentException("the buffer's order must be ByteOrder.nativeOrder()");
    }
    Native.bind(open(), INPUT, index, buffer);
    boundInputs[index] = buffer;
  }

  /** For an input with a bounded length. */
  public synchronized void setInputShape(int index, long... shape) {
    Native.setInputShape(open(), index, shape);
  }

  /**
   * Copies a frame in memory, which may then be closed. An image is read in place, so keep it from
   * the camera until the run has ended. Gives six numbers m: the point (x, y) of the model's
   * picture, from 0 to 1, is the frame's pixel (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]).
   */
  public synchronized float[] setFrame(int index, Frame frame) {
    return Native.setFrame(open(), index, frame);
  }

  /** Runs and waits. It gives a buffer for each output, which the next run overwrites. */
  public synchronized List<ByteBuffer> run() {
    for (int i = 0; i < results.length; ++i) {
      if (results[i] != null) continue;
      ByteBuffer buffer = outputs.get(i).allocate();
      Native.bind(open(), OUTPUT, i, buffer);
      results[i] = buffer;
    }
    Native.run(open());
    ByteBuffer[] views = new ByteBuffer[results.length];
    Arrays.setAll(views, i -> results[i].duplicate().order(ByteOrder.nativeOrder()));
    return Arrays.asList(views);
  }

  /** That of the last run. Its elements lie densely at the start of the output's buffer. */
  public synchronized long[] outputShape(int index) {
    return Native.outputShape(open(), index, outputs.get(index).shape.length);
  }

  /** Zeroes the values that a recurrent model carries from run to run. */
  public synchronized void resetState() {
    Native.resetState(open());
  }

  @Override
  public synchronized void close() {
    Native.freeModel(handle);
    handle = 0;
  }

  private long open() {
    if (handle == 0) throw new IllegalStateException("the model is closed");
    return handle;
  }
}
