package com.flaredb.interop;

import org.apache.beam.sdk.expansion.service.ExpansionServer;
import org.apache.beam.sdk.expansion.service.ExpansionService;
import org.apache.beam.sdk.expansion.service.ExpansionServiceOptions;
import org.apache.beam.sdk.options.PipelineOptionsFactory;

/** Beam's expansion service on a free loopback port. Its own main listens on every address. */
public final class Expansion {
  private Expansion() {}

  public static void main(String[] args) throws Exception {
    PipelineOptionsFactory.register(ExpansionServiceOptions.class);
    ExpansionServer server = ExpansionServer.create(new ExpansionService(args), "127.0.0.1", 0);
    System.out.println(server.getHost() + ":" + server.getPort());
    Thread.currentThread().join();
  }
}
