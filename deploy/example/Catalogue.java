import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** A small web service that calls itself, so that an agent beside it has something to watch. */
public final class Catalogue {
    private record Product(String name, double price) {}

    private final List<Product> products = new ArrayList<>();

    /** Rebuilds the list under the lock, which is the fault to find. */
    private synchronized List<Product> refresh() {
        products.clear();
        for (int i = 0; i < 20_000; i++) {
            products.add(new Product("product-" + i, i * 0.25));
        }
        return List.copyOf(products.subList(0, 100));
    }

    private void handle(HttpExchange exchange) throws IOException {
        byte[] page = refresh().toString().getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(200, page.length);
        exchange.getResponseBody().write(page);
        exchange.close();
    }

    private static void browse(URL url) {
        try (InputStream page = url.openStream()) {
            page.readAllBytes();
        } catch (IOException e) {
            System.err.println(e);
        }
    }

    public static void main(String[] args) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        server.createContext("/", new Catalogue()::handle);
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();

        URL url = URI.create("http://127.0.0.1:" + server.getAddress().getPort() + "/").toURL();
        ScheduledExecutorService clients = Executors.newScheduledThreadPool(4);
        for (int client = 0; client < 4; client++) {
            clients.scheduleAtFixedRate(() -> browse(url), 0, 100, TimeUnit.MILLISECONDS);
        }
    }
}
