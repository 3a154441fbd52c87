package com.flaredb.runner;

import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** Work that overlaps with the calling thread's, on a daemon thread that ends with it. */
final class Background {
  private Background() {}

  static <T> CompletableFuture<T> start(String name, Supplier<T> work) {
    return CompletableFuture.supplyAsync(
        work,
        task -> {
          Thread thread = new Thread(task, "flaredb-" + name);
          thread.setDaemon(true);
          thread.start();
        });
  }

  /** Spreads the items over the cores. Unlike a parallel stream, it leaves no threads behind. */
  static <T> void forEach(String name, List<T> items, Consumer<T> action) {
    Queue<T> remaining = new ConcurrentLinkedQueue<>(items);
    Supplier<Void> drain =
        () -> {
          for (T item = remaining.poll(); item != null; item = remaining.poll()) {
            action.accept(item);
          }
          return null;
        };
    int threads = Math.min(items.size(), Runtime.getRuntime().availableProcessors());
    CompletableFuture<?>[] draining = new CompletableFuture<?>[threads];
    Arrays.setAll(draining, thread -> start(name + "-" + thread, drain));
    join(CompletableFuture.allOf(draining));
  }

  /** The work's result, or its own exception rather than a wrapper. */
  static <T> T join(CompletableFuture<T> work) {
    try {
      return work.join();
    } catch (CompletionException e) {
      throw e.getCause() instanceof RuntimeException ? (RuntimeException) e.getCause() : e;
    }
  }
}
