# Cases for the demo shop, in the dataset format of pydantic-evals. They need no key:
#
#   weir compare --pattern loop --pattern router --cases examples/shop_cases.yaml
name: shop
cases:
  - name: one product
    inputs: Buy headphones under $50
    evaluators:
      - Contains: hp-100
      - ArgumentCorrectness:
          tool_name: open_url
          expected_arguments: {url: "/search?q=headphones"}

  - name: a follow-up
    inputs:
      - Compare headphones and earbuds
      - Yes, the second one
    evaluators:
      - Contains: {value: order, case_sensitive: false}

  - name: an approved order
    inputs:
      - request: Buy a kettle
        pins: {approve_over: 20}
        answers: [approve]
    evaluators:
      - Contains: {value: order, case_sensitive: false}

  - name: nothing fits the limit
    inputs:
      - request: Buy noise-cancelling headphones
        pins: {max_price: 50}
        may_give_up: true
    evaluators:
      - Contains: Not ordered

# These apply to every case.
evaluators:
  - MaxModelRequests: 30
