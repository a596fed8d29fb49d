package kiln.sdk;

import java.nio.ByteBuffer;

/** The functions of client/java/jni. A handle is a pointer, and failures are KilnExceptions. */
final class Native {
  static {
    System.loadLibrary("kiln");
  }

  private Native() {}

  static native long openClient(ClientOptions options);
  static native void freeClient(long client);
  static native long load(
      long client, String name, LoadOptions options, Format[] formats, Loading loading);
  static native void refresh(long client);
  static native boolean awaitRefresh(long client, double timeout);
  static native boolean switchVersion(long client, String name);
  static native Release release(long client, String name);
  static native void report(long client, String name, double latency);

  static native long newCancellation();
  static native void cancel(long cancellation);
  static native void freeCancellation(long cancellation);

  static native boolean receive(long call, int status, byte[] piece, int length);
  static native boolean isWanted(long call);

  static native long openPlan(String path);
  static native long openSignature(long model, String name);
  static native void freeModel(long model);
  static native Tensor[] tensors(long model, int side);
  static native int findTensor(long model, int side, String name);
  static native void bind(long model, int side, int index, ByteBuffer buffer);
  static native void setInputShape(long model, int index, long[] shape);
  static native float[] setFrame(long model, int index, Frame frame);
  static native void run(long model);
  static native long[] outputShape(long model, int index, int rank);
  static native void resetState(long model);

  static native long startConversation(long model);
  static native void freeConversation(long conversation);
  static native int length(long conversation);
  static native int capacity(long conversation);
  static native void begin(long conversation, ByteBuffer[] inputs);
  static native int feed(long conversation, int[] tokens, Sampling sampling);
  static native float[] logits(long conversation);
  static native void rewind(long conversation, int length);
}
