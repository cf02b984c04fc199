package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.file.Files;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.catalina.Context;
import org.apache.catalina.filters.SetCharacterEncodingFilter;
import org.apache.catalina.startup.Tomcat;
import org.apache.tomcat.util.descriptor.web.FilterDef;
import org.apache.tomcat.util.descriptor.web.FilterMap;

/**
 * A small service on Tomcat, H2, Jackson and DBCP that is its own client: {@code shop.Shop TROUBLE SECONDS}.
 * {@link Orders} has the troubles. It prints {@code ready} once requests are under way.
 */
public final class Shop {
    /** Each filter adds three frames, so every request's stack has over a hundred. */
    private static final int FILTERS = 36;

    private static final int CLIENTS = 8;

    public static void main(String[] args) throws Exception {
        Orders orders = new Orders(args[0]);
        Tomcat tomcat = new Tomcat();
        tomcat.setSilent(true);
        tomcat.setBaseDir(Files.createTempDirectory(new java.io.File(".").toPath(), "tomcat").toString());
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", null);
        for (int index = 0; index < FILTERS; index++) {
            addFilter(context, "filter" + index);
        }
        Tomcat.addServlet(context, "orders", new OrderServlet(orders)).addMapping("/*");
        tomcat.start();

        for (int client = 0; client < CLIENTS; client++) {
            new Thread(() -> keepAsking(tomcat.getConnector().getLocalPort())).start();
        }
        System.out.println("ready");
        Thread.sleep(Long.parseLong(args[1]) * 1000);
        System.exit(0);
    }

    private static void addFilter(Context context, String name) {
        FilterDef filter = new FilterDef();
        filter.setFilterName(name);
        filter.setFilter(new SetCharacterEncodingFilter());
        context.addFilterDef(filter);
        FilterMap mapping = new FilterMap();
        mapping.setFilterName(name);
        mapping.addURLPattern("/*");
        context.addFilterMap(mapping);
    }

    private static void keepAsking(int port) {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        try {
            while (true) {
                URI page = URI.create("http://127.0.0.1:" + port + "/?first=" + random.nextInt(1900));
                try (InputStream answer = page.toURL().openStream()) {
                    answer.skip(Long.MAX_VALUE);
                }
                Thread.sleep(random.nextInt(60));
            }
        } catch (IOException | InterruptedException e) {
            System.err.println(e);
        }
    }

    @SuppressWarnings("serial")
    private static final class OrderServlet extends HttpServlet {
        private final ObjectMapper json = new ObjectMapper();
        private final Orders orders;

        OrderServlet(Orders orders) {
            this.orders = orders;
        }

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
            try {
                json.writeValue(response.getOutputStream(), orders.page(Integer.parseInt(request.getParameter("first"))));
            } catch (java.sql.SQLException | InterruptedException e) {
                throw new IOException(e);
            }
        }
    }
}
