package com.flaredb.nexmark;

import static java.util.stream.Collectors.averagingLong;
import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.beam.sdk.nexmark.NexmarkConfiguration;
import org.apache.beam.sdk.nexmark.NexmarkUtils;
import org.apache.beam.sdk.nexmark.model.Auction;
import org.apache.beam.sdk.nexmark.model.AuctionBid;
import org.apache.beam.sdk.nexmark.model.AuctionCount;
import org.apache.beam.sdk.nexmark.model.AuctionPrice;
import org.apache.beam.sdk.nexmark.model.Bid;
import org.apache.beam.sdk.nexmark.model.BidsPerSession;
import org.apache.beam.sdk.nexmark.model.CategoryPrice;
import org.apache.beam.sdk.nexmark.model.Event;
import org.apache.beam.sdk.nexmark.model.IdNameReserve;
import org.apache.beam.sdk.nexmark.model.NameCityStateId;
import org.apache.beam.sdk.nexmark.model.Person;
import org.apache.beam.sdk.nexmark.model.SellerPrice;
import org.apache.beam.sdk.nexmark.sources.generator.Generator;
import org.apache.beam.sdk.nexmark.sources.generator.GeneratorConfig;
import org.joda.time.Duration;
import org.joda.time.Instant;

/** The values that {@link Results} should hold for each query, worked out with no runner. */
final class WithoutBeam {
  private final NexmarkConfiguration configuration;
  private final Map<Long, Person> people = new HashMap<>();
  private final List<Auction> auctions = new ArrayList<>();
  private final List<Bid> bids = new ArrayList<>();

  WithoutBeam(NexmarkConfiguration configuration) {
    this.configuration = configuration;
    Instant start = NexmarkUtils.standardEventIterator(configuration).next().getTimestamp();
    GeneratorConfig all =
        new GeneratorConfig(configuration, start.getMillis(), 0, configuration.numEvents, 0);
    for (GeneratorConfig part : all.split(configuration.numEventGenerators)) {
      new Generator(part).forEachRemaining(event -> add(event.getValue()));
    }
  }

  private void add(Event event) {
    if (event.newPerson != null) {
      people.put(event.newPerson.id, event.newPerson);
    } else if (event.newAuction != null) {
      auctions.add(event.newAuction);
    } else {
      bids.add(event.bid);
    }
  }

  /** Whether the query has results, and they are the values of these lines of {@link Results}. */
  boolean agreesWith(int query, List<String> lines) {
    List<String> expected = values(query).map(Object::toString).sorted().collect(toList());
    return !expected.isEmpty()
        && expected.equals(
            lines.stream().map(line -> line.split("\t")[0]).sorted().collect(toList()));
  }

  private Stream<?> values(int query) {
    switch (query) {
      case 0:
      case 15:
      case 16:
        return Stream.of(people.values(), auctions, bids).flatMap(Collection::stream);
      case 1:
        return bids.stream().map(bid -> copy(bid, bid.price * 89 / 100, bid.extra));
      case 2:
        return bids.stream()
            .filter(bid -> bid.auction % configuration.auctionSkip == 0)
            .map(bid -> new AuctionPrice(bid.auction, bid.price));
      case 3:
        return auctions.stream().flatMap(this::localItem);
      case 4:
        return slidingWindows(winningBids(), won -> won.auction.expires.minus(Duration.millis(1)))
            .flatMap(WithoutBeam::categoryPrices);
      case 5:
        return slidingWindows(bids.stream(), bid -> bid.dateTime).flatMap(WithoutBeam::hotItems);
      case 6:
        return groups(winningBids(), won -> won.auction.seller).map(WithoutBeam::sellerPrice);
      case 7:
        return groups(bids.stream(), bid -> fixedWindow(bid.dateTime))
            .flatMap(WithoutBeam::highestBids);
      case 8:
        return auctions.stream().flatMap(this::newSeller);
      case 9:
        return winningBids();
      case 11:
        return sessions(Duration.standardSeconds(configuration.windowSizeSec))
            .map(WithoutBeam::bidCount);
      case 12:
        return groups(bids.stream(), bid -> bid.bidder).map(WithoutBeam::bidCount);
      case 13:
        return bids.stream().map(bid -> joined(bid, ""));
      case 14:
        return sessions(configuration.sessionGap).flatMap(this::joinedSession);
      default:
        throw new IllegalArgumentException("There is no query " + query);
    }
  }

  private Stream<NameCityStateId> localItem(Auction auction) {
    return Stream.ofNullable(people.get(auction.seller))
        .filter(seller -> auction.category == 10 && Set.of("OR", "ID", "CA").contains(seller.state))
        .map(seller -> new NameCityStateId(seller.name, seller.city, seller.state, auction.id));
  }

  private static Stream<CategoryPrice> categoryPrices(List<AuctionBid> window) {
    return groups(window.stream(), won -> won.auction.category)
        .map(
            sales ->
                new CategoryPrice(
                    sales.get(0).auction.category,
                    meanPrice(sales.stream().map(won -> won.bid)),
                    true));
  }

  private static Stream<AuctionCount> hotItems(List<Bid> window) {
    Map<Long, Long> counts = window.stream().collect(groupingBy(bid -> bid.auction, counting()));
    long most = Collections.max(counts.values());
    return counts.keySet().stream()
        .filter(auction -> counts.get(auction) == most)
        .map(auction -> new AuctionCount(auction, most));
  }

  private static SellerPrice sellerPrice(List<AuctionBid> sales) {
    Stream<Bid> latest =
        sales.stream().map(won -> won.bid).sorted(Bid.ASCENDING_TIME_THEN_PRICE.reversed());
    return new SellerPrice(sales.get(0).auction.seller, meanPrice(latest.limit(10)));
  }

  private static Stream<Bid> highestBids(List<Bid> window) {
    long highest = window.stream().mapToLong(bid -> bid.price).max().orElseThrow();
    return window.stream().filter(bid -> bid.price == highest);
  }

  private Stream<IdNameReserve> newSeller(Auction auction) {
    return Stream.ofNullable(people.get(auction.seller))
        .filter(seller -> fixedWindow(seller.dateTime) == fixedWindow(auction.dateTime))
        .map(seller -> new IdNameReserve(seller.id, seller.name, auction.reserve));
  }

  private Stream<AuctionBid> winningBids() {
    Map<Long, List<Bid>> byAuction = bids.stream().collect(groupingBy(bid -> bid.auction));
    return auctions.stream()
        .flatMap(
            auction ->
                byAuction.getOrDefault(auction.id, List.of()).stream()
                    .filter(bid -> bid.dateTime.isBefore(auction.expires))
                    .filter(bid -> bid.price >= auction.reserve)
                    .max(Bid.PRICE_THEN_DESCENDING_TIME)
                    .map(bid -> new AuctionBid(auction, bid))
                    .stream());
  }

  private static BidsPerSession bidCount(List<Bid> session) {
    return new BidsPerSession(session.get(0).bidder, session.size());
  }

  private Stream<Bid> joinedSession(List<Bid> session) {
    Instant end = session.get(session.size() - 1).dateTime.plus(configuration.sessionGap);
    return session.stream().map(bid -> joined(bid, ":" + session.get(0).dateTime + ":" + end));
  }

  private Bid joined(Bid bid, String suffix) {
    return copy(bid, bid.price, bid.bidder % configuration.sideInputRowCount + suffix);
  }

  private static Bid copy(Bid bid, long price, String extra) {
    return new Bid(bid.auction, bid.bidder, price, bid.dateTime, extra);
  }

  private static long meanPrice(Stream<Bid> bids) {
    return Math.round(bids.collect(averagingLong(bid -> bid.price)));
  }

  private static <T> Stream<List<T>> groups(Stream<T> values, Function<T, Long> key) {
    return values.collect(groupingBy(key)).values().stream();
  }

  private long fixedWindow(Instant time) {
    return time.getMillis() / (configuration.windowSizeSec * 1000);
  }

  private <T> Stream<List<T>> slidingWindows(Stream<T> values, Function<T, Instant> time) {
    Map<Long, List<T>> windows = new HashMap<>();
    values.forEach(
        value -> {
          long last = time.apply(value).getMillis() / (configuration.windowPeriodSec * 1000);
          for (long i = 0; i < configuration.windowSizeSec / configuration.windowPeriodSec; i++) {
            windows.computeIfAbsent(last - i, window -> new ArrayList<>()).add(value);
          }
        });
    return windows.values().stream();
  }

  /** Each session's bids, oldest first. */
  private Stream<List<Bid>> sessions(Duration gap) {
    List<Bid> sorted = new ArrayList<>(bids);
    sorted.sort(Comparator.comparing((Bid bid) -> bid.bidder).thenComparing(bid -> bid.dateTime));
    List<List<Bid>> sessions = new ArrayList<>();
    Bid previous = null;
    for (Bid bid : sorted) {
      if (previous == null
          || previous.bidder != bid.bidder
          || !bid.dateTime.isBefore(previous.dateTime.plus(gap))) {
        sessions.add(new ArrayList<>());
      }
      sessions.get(sessions.size() - 1).add(bid);
      previous = bid;
    }
    return sessions.stream();
  }
}
