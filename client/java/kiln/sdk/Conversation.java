package kiln.sdk;

import java.nio.ByteBuffer;

/** Tokens whose keys and values stay on the GPU: kiln/executor.h. Threads take turns. */
public final class Conversation implements AutoCloseable {
  /** The most tokens that it can have. */
  public final int capacity;

  private long handle;

  Conversation(long handle) {
    this.handle = handle;
    capacity = Native.capacity(handle);
  }

  public synchronized int length() {
    return Native.length(open());
  }

  /** Gives the model its other inputs, in direct buffers, and forgets all tokens. */
  public synchronized void begin(ByteBuffer... inputs) {
    Native.begin(open(), inputs);
  }

  /** Adds the tokens, and gives the likeliest to follow them. */
  public int feed(int... tokens) {
    Sampling greedy = new Sampling();
    greedy.temperature = 0;
    return feed(greedy, tokens);
  }

  public synchronized int feed(Sampling sampling, int... tokens) {
    return Native.feed(open(), tokens, sampling);
  }

  /** Those from which the last token was picked. */
  public synchronized float[] logits() {
    return Native.logits(open());
  }

  /** Forgets all but so many tokens. */
  public synchronized void rewind(int length) {
    Native.rewind(open(), length);
  }

  @Override
  public synchronized void close() {
    Native.freeConversation(handle);
    handle = 0;
  }

  private long open() {
    if (handle == 0) throw new IllegalStateException("the conversation is closed");
    return handle;
  }
}
