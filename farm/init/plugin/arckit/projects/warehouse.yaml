name: Grocery Order Fulfilment
split: held_out
organisation: a supermarket chain with 210 shops in Ireland and Britain
summary: Online orders are picked in shops from stock figures that are a day old, so 11% of items are substituted. An event-driven platform will replace the order monolith while trading goes on.
budget: €9.5m over 30 months
deadline: 40 shops live by September, with no change from mid-November to January
rules: [EU and UK GDPR, PCI DSS 4.0, food allergen labelling law, EU AI Act]
conflict: The online director wants stock reserved for web orders, while shop managers are measured on full shelves.
variables:
  decision: orchestration or choreography for the life of an order
  process: picking an order and substituting an item
  capability: order management and in-shop picking
  ai_system: substitute product recommender
  data_product: live stock by shop
  domain: online grocery
principles:
  - [Trade through change, Replace the monolith in slices that can each be rolled back.]
  - [Teams own their events, Each domain publishes a versioned contract.]
  - [Know the cost of an order, Cloud spend is tagged and reported for each order.]
stakeholders:
  - [Online Director, high, Substitutions are the main reason that customers leave, Cut substitutions from 11% to 4%]
  - [Chief Financial Officer, high, Each online order loses €1.80, Break even on each order in two years]
  - [Regional Shop Manager, medium, Pickers empty shelves before the lunch trade, Keep shelf availability above 96%]
  - [Food Safety Manager, high, A substitute containing nuts reached an allergic customer, Allow no substitute that adds an allergen]
  - [Union Representative, medium, Handsets could be used to rank workers, Keep individual pick rates out of discipline]
requirements:
  BR: [Substitutions fall to 4% of items., Picking rises from 95 to 140 items an hour., The monolith is switched off within 30 months.]
  FR:
    - Customers see stock for their shop that is at most five minutes old.
    - A customer changes an order until 23:00 on the day before delivery.
    - A picker is routed through the shop for six orders at once.
    - A substitute that adds an allergen is never offered.
    - The card is charged for the weighed and delivered items only.
  NFR-P: [The platform takes 9000 orders an hour and 4000 stock events a second at Christmas.]
  NFR-A: [Checkout is available 99.95% of the time and picking survives 30 minutes without Wi-Fi.]
  NFR-SEC: [Card numbers never enter the platform and only tokens are stored.]
  INT: [Till sales stream from every shop within 60 seconds., Packed orders are passed to the van routing service.]
  DR: [Allergen data is versioned and traceable to its supplier., Individual pick rates are aggregated after 30 days.]
entities:
  - [Customer, "name, address, allergy preferences", special category, 3 years after the last order]
  - [Order, "slot, lines, payment token", personal, 6 years]
  - [Product, "barcode, allergens, shelf position", not personal, while listed]
  - [Pick, "picker, item, substitute, time", personal, 30 days]
components:
  - [Online shop, headless commerce product, 0.95, 0.67]
  - [Substitute ranking, model built in house, 0.73, 0.30]
  - [Live stock, stream processor, 0.55, 0.45]
  - [Event backbone, managed Kafka, 0.30, 0.77]
  - [Card payments, tokenising payment provider, 0.20, 0.89]
risks:
  - [Stock figures stay wrong because waste is not scanned, 4, 4, Count the 500 fastest lines daily]
  - [Old and new systems both charge an order, 2, 5, Give each shop one system of record at a time]
  - [Streaming costs outgrow the savings, 3, 3, Alert when an order costs more than 12 cents]
decided: [Move shop by shop behind a routing layer, rewriting everything before launch, A fault then reaches only a few shops]
offers:
  - [€1.2m a year, an order management suite with a picking app, stock is refreshed only hourly]
  - [€0.19 an order, a grocery picking platform, hosts data outside Europe]
design_gap: The recommender reads a weekly copy of the allergen data, which can be out of date.
