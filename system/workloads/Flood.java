import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Makes a great many events that are no sign of trouble.
 *
 * <p>Usage: {@code java Flood parks|names}. It starts at a line on standard input, and at the next it
 * stops and prints how many it made. {@code parks} are 10,000 idle parks a second, and {@code names}
 * are short threads that each have a name of their own.
 */
public final class Flood {
    static final AtomicLong MADE = new AtomicLong();
    static volatile boolean running = true;
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        boolean parks = args[0].equals("parks");
        Thread[] threads = new Thread[parks ? 21 : 1];
        System.in.read();
        for (int index = 0; index < threads.length; index++) {
            threads[index] = new Thread(parks ? Flood::poll : Flood::spawn, "flood-" + index);
            threads[index].start();
        }
        System.in.read();
        running = false;
        for (Thread thread : threads) {
            thread.join();
        }
        System.out.println(MADE);
    }

    static void poll() {
        LinkedBlockingQueue<Object> queue = new LinkedBlockingQueue<>();
        try {
            while (running) {
                queue.poll(2, TimeUnit.MILLISECONDS);
                MADE.incrementAndGet();
            }
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void spawn() {
        try {
            while (running) {
                Thread thread = new Thread(() -> sink = new byte[100], "request-" + MADE.incrementAndGet());
                thread.start();
                thread.join();
                Thread.sleep(0, 1);
            }
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
